"""A Ray cluster of two one-core nodes on loopback. It prints its address, and runs until its input closes."""

import sys

from divcap.batch.cluster import private_ray

if __name__ == "__main__":
    with private_ray() as options:
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, **options)
            print(cluster.address, flush=True)  # noqa: T201
            sys.stdin.read()
        finally:
            cluster.shutdown()
