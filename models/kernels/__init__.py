"""The few computations that carry the zoo.

They keep the length as the last, contiguous axis wherever they can. Sums over features or keys
then run down whole vectors, which XLA's CPU back end does about twice as fast as sums along them.
"""
