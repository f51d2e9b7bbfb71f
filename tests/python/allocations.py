"""Measures what a call allocates, to show that it makes no copy."""

import tracemalloc


def peak_bytes(call, *arguments):
    tracemalloc.start()
    try:
        call(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
