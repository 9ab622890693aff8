"""The library as a whole: random use, threads, interrupts, memory and benchmarks."""
