"""Documents whose text is translated, and whose every other character stays.

Each format is one function that rewrites a document's text with a `Rewriter`. It runs twice: first to collect the
segments, which also finds a broken document before any work, and then to put their translations in.
"""
