"""Each step fetches the whole field from the device, only to scale it on the host.

    mpitrace -o slow python examples/round_trip.py
    mpitrace analyze slow/
    mpitrace -o fixed python examples/round_trip.py --fixed
    mpitrace diff slow/ fixed/

The fix scales it where it is.
"""

import sys

import numpy as np
from devices import Kernel, open_device

STEPS = 100
VALUES = 1 << 21
ADD_ONE = Kernel("add_one", "x", "x[i] += 1;", lambda x: np.add(x, 1, out=x))
HALVE = Kernel("halve", "x", "x[i] /= 2;", lambda x: np.divide(x, 2, out=x))


def main() -> None:
    device = open_device()
    add_one, halve = device.compile(ADD_ONE), device.compile(HALVE)
    field = device.array(np.zeros(VALUES))
    for _ in range(STEPS):
        add_one(VALUES, field)
        if "--fixed" in sys.argv:
            halve(VALUES, field)
        else:
            device.copy_in(field, device.fetch(field) / 2)
    print(f"x = (x + 1) / 2 at x = {device.fetch(field[:1])[0]:.5f}")


if __name__ == "__main__":
    main()
