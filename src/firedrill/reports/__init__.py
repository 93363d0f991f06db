"""Write, read, verify, compare and render results.

Each of these imports only those below it:

    summary/      many runs: history, index, merge, clean, and the rates of two commands
    comparison/   two attempts side by side
    results       what a command returns
    text          one attempt's failure, for a terminal
    bundles/      what is stored of one attempt
    attempt/      why one attempt ended as it did, and its page
    render        templates to pages
"""
