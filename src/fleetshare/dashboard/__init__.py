"""`fleetshare dashboard`: a read-only live page. Its files are in `page`, as the browser gets them.

`sources.py` watches, and `board.py` makes figures of that. `views.py` answers each address of the page with
only the rows that it shows, so searching and sorting happen here. `freshness.py` says what is not current.
`server.py` serves it all, `boards.py` has a board for each cluster, and `exports.py` what is no view.

`tables.py` searches, sorts and cuts the `lists.py`. The parts of the page are `attention.py`, `tree.py`,
`jobs.py` with their `order.py`, `nodes.py` with their `node_map.py`, `evictions.py` and `history.py`.
"""
