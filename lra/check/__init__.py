"""The attention contract as checks that run on any class, and measurements that judge nothing."""
