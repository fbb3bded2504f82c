"""The systems that the StyleVSG paper compares with. docs/reproduction.md says how to run them."""
