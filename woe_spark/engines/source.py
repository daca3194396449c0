# TEMPORARY
def MemorySource(table, read_levels=None):
    return table
