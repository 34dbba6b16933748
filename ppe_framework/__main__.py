"""`python -m ppe_framework` is the `ppe` command."""

from ppe_framework.cli import main

if __name__ == "__main__":
    main()
