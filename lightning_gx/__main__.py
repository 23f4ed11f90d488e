from lightning_gx.cli import main

if __name__ == "__main__":
    main()
