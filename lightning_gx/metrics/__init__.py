"""The measures' mathematics: pure functions, and torchmetrics classes over them."""
