"""What is kept of the rows: counts and sorted scores. It knows no labels and no metrics' names.

Read it from the bottom up: `counts`, `runs`, `exact` and `binned` (the two histograms), `lazy`
(rows that wait to be sorted), and `histogram` (a binary task's state). `columns`, `matrix`,
`joint` and `groups` build the other tasks' and wrappers' states from those.
"""
