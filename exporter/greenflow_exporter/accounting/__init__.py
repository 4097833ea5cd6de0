"""Attribution, the idle estimate and the ledger. Nothing here does I/O or reads a clock."""
