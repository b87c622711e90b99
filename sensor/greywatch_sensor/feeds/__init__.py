"""Where a running sensor's records come from: interfaces, files, a growing log or a NetFlow socket."""
