"""The methods restated for one graph, with dense float64 matrices and hand-written backward passes."""

import numpy as np


def relu(values):
    return np.maximum(values, 0)


def ratio(top, bottom):
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom != 0)


def array(tensor):
    return tensor.detach().double().numpy()


def adjacency(graph):
    """Row = receiver."""
    matrix = np.zeros((graph.num_nodes, graph.num_nodes))
    for source, target in graph.edge_index.T.tolist():
        matrix[target, source] += 1
    return matrix


def pair(layer):
    """(W [in, out], b)."""
    return array(getattr(layer, "lin", layer).weight).T, array(layer.bias)


class Network:
    """A list of ("linear", M, W, b), ("aggregate", M), ("relu",) and ("layer",), which marks a graph layer's end."""

    def __init__(self, steps, x):
        self.steps, self.x = steps, array(x)
        self.values = self.run(self.x)
        self.logits = self.values[-1][0]

    @classmethod
    def gcn(cls, convs, head, graph):
        loops = adjacency(graph) + np.eye(graph.num_nodes)
        scale = loops.sum(1) ** -0.5
        steps = []
        for conv in convs:
            steps += [("linear", scale[:, None] * loops * scale, *pair(conv)), ("relu",), ("layer",)]
        return cls([*steps, cls.pool(graph), ("linear", np.eye(1), *pair(head))], graph.x)

    @classmethod
    def gin(cls, mlps, heads, graph):
        edges, same = adjacency(graph), np.eye(graph.num_nodes)
        steps = []
        for first, second in mlps:
            steps += [
                ("aggregate", same + ratio(edges, edges.sum(1, keepdims=True))),
                ("linear", same, *pair(first)),
            ]
            steps += [("relu",), ("linear", same, *pair(second)), ("relu",), ("layer",)]
        steps.append(cls.pool(graph))
        for head in heads:
            steps += [("linear", np.eye(1), *pair(head)), ("relu",)]
        return cls(steps[:-1], graph.x)

    @staticmethod
    def pool(graph):
        return ("aggregate", np.full((1, graph.num_nodes), 1 / graph.num_nodes))

    def run(self, x):
        values = [x]
        for kind, *given in self.steps:
            x = {
                "linear": lambda x, m, w, b: m @ x @ w + b,
                "aggregate": lambda x, m: m @ x,
                "relu": relu,
                "layer": lambda x: x,
            }[kind](x, *given)
            values.append(x)
        return values

    def gradients(self, target, x=None):
        """At the input, and (H, g) at each graph layer."""
        values = self.values if x is None else self.run(x)
        gradient, layers = np.eye(len(self.logits))[[target]], []
        for (kind, *given), before in zip(self.steps[::-1], values[-2::-1]):
            if kind == "layer":
                layers.insert(0, (before, gradient))
            elif kind == "relu":
                gradient = gradient * (before > 0)
            else:
                gradient = given[0].T @ (gradient @ given[1].T if kind == "linear" else gradient)
        return gradient, layers

    def relevance(self, target, negate=False, rule="z+", epsilon=0):
        relevance, sign = np.eye(len(self.logits))[[target]], -1 if negate else 1
        for (kind, *given), x in zip(self.steps[::-1], self.values[-2::-1]):
            if kind == "linear":  # [receiver, sender, input, output]
                terms = given[0][:, :, None, None] * x[None, :, :, None] * sign * given[1]
                terms, sign = {"z+": relu, "abs": np.abs, "epsilon": lambda same: same}[rule](terms), 1
                total = terms.sum((1, 2))
                relevance = np.einsum("nmij,nj->mi", terms, ratio(relevance, total + epsilon * np.sign(total)))
            elif kind == "aggregate":  # [receiver, sender, channel]
                terms = given[0][:, :, None] * x
                if rule != "epsilon":
                    terms = terms * (np.sign(terms) == np.sign(terms.sum(1, keepdims=True)))
                relevance = np.einsum("nmk,nk->mk", terms, ratio(relevance, terms.sum(1)))
        return relevance.sum(1)

    def saliency(self, target):
        return np.linalg.norm(relu(self.gradients(target)[0]), axis=1)

    def input_x_gradient(self, target):
        return (self.x * self.gradients(target)[0]).sum(1)

    def cam(self, target):
        return relu(self.gradients(target)[1][-1][0] @ self.steps[-1][2][:, target])

    def layer_maps(self, target):
        return [relu(h @ g.mean(0)) for h, g in self.gradients(target)[1]]

    def grad_cam(self, target):
        return self.layer_maps(target)[-1]

    def grad_cam_avg(self, target):
        return np.mean(self.layer_maps(target), 0)

    def grad_cam_plus_plus(self, target):
        maps = []
        for h, g in self.gradients(target)[1]:
            alpha = ratio(g**2, 2 * g**2 + g**3 * h.sum(0)) * (g > 0)
            maps.append(relu(h @ (alpha * relu(g)).mean(0)))
        return np.mean(maps, 0)

    def eb(self, target):
        return self.relevance(target)

    def contrastive_eb(self, target):
        difference = self.relevance(target) - self.relevance(target, negate=True)
        return difference * (difference >= 1e-6)

    def graph_lrp(self, target):
        return abs(self.logits[target]) * self.relevance(target)

    def integrated_gradients(self, target, steps=5):
        points, weights = np.polynomial.legendre.leggauss(steps)
        mean = sum(
            weight / 2 * self.gradients(target, (point + 1) / 2 * self.x)[0] for point, weight in zip(points, weights)
        )
        return (self.x * mean).sum(1)

    def probabilities(self, x):
        odds = np.exp(self.run(x)[-1][0])
        return odds / odds.sum()

    def occlusion(self, target, baseline=0):
        def log_odds(x):
            p = self.probabilities(x)[target]
            return np.log(p / (1 - p))

        rows = np.arange(len(self.x))[:, None]
        return np.array(
            [log_odds(self.x) - log_odds(np.where(rows == n, baseline, self.x)) for n in range(len(self.x))]
        )
