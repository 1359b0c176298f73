"""The grammar of the language, for the parser and for editors."""
