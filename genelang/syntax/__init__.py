"""Text to AST, hints for syntax errors, and the formatter."""
