"""The PM's side of reading, patching and copying a node's files."""
