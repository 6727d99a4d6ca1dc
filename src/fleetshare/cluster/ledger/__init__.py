"""The record of GPU time, and what follows from it.

`parts` has the format, and `meter` counts pods' time into rows. `keeper` writes those once a minute, and
`upkeep` rolls days up into months and publishes each tenant's rows. `budgets` holds what is spent against
each budget, and `budget_status` puts that in a status. `series` has use and share over time, for the
dashboard, and `reading` fetches the record for a command.
"""
