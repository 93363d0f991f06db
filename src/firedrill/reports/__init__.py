"""Write, read, verify, compare and render results.

Each of these imports only those below it:

    summary/      many runs: commands, how each drill stands, the index, merge, clean, and two commands compared
    comparison/   two attempts side by side
    results       what a command returns
    text          one attempt's failure, for a terminal
    bundles/      what is stored of one attempt
    attempt/      why one attempt ended as it did, and its page
    render        templates to pages
"""
