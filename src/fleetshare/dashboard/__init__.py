"""`fleetshare dashboard`: a read-only live page. Its files are in `page`, as the browser gets them.

`sources.py` watches, and `board.py` makes figures of that. `views.py` answers each address of the page with
only the rows that it shows, so searching and sorting happen here. `freshness.py` says what is not current.
"""
