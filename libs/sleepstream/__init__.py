"""The open event back end for digital sleep programmes."""
