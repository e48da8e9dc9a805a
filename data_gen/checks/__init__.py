"""Checks of the text, each in a module or package of its own. A check gives warnings, and imports no other check."""
