"""`python -m sleepstream`."""

from sleepstream.cli import main

if __name__ == "__main__":
    main()
