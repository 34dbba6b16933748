"""The least-squares fits of very many data sets, with the sets as the last axis of every array."""
