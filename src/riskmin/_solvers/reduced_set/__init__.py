"""Reduced-set methods: a kernel expansion on few vectors that stands for one on many."""
