#!/usr/bin/env python3
"""Write a model of shape_model.py's with every matrix in one type."""

import argparse

from more_types import write_model

GUESSED_FILE_TYPE = 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", help="the folder of shape_model.py")
    parser.add_argument("type", help="in lower case")
    parser.add_argument("output")
    parser.add_argument("--shape", default="llama3-8b")
    args = parser.parse_args()
    write_model(args.tools, args.shape, GUESSED_FILE_TYPE, lambda _: args.type, args.output)


if __name__ == "__main__":
    main()
