"""A small case for PyFR: a wave of density that drifts through a periodic square."""

CELLS, STEPS, STAGES_PER_STEP, STEP = 24, 40, 4, 0.001
SETTINGS = """
[backend]
precision = double
; PyFR chooses among kernels by timing them, which could change its rounding from run to run.
autotune-ifac = 0

[backend-opencl]
platform-id = Portable Computing Language
device-id = 0
gimmik-nkerns = 1

[constants]
gamma = 1.4

[solver]
system = euler
order = 3

[solver-time-integrator]
formulation = std
scheme = rk4
controller = none
tstart = 0
tend = {end}
dt = {step}

[solver-interfaces]
riemann-solver = rusanov

[solver-interfaces-line]
flux-pts = gauss-legendre

[solver-elements-quad]
soln-pts = gauss-legendre

[soln-plugin-writer]
dt-out = {end}
basedir = .
basename = solution-{{n}}

[soln-ics]
rho = 1 + 0.2*sin(2*pi*(x + y))
u = 1
v = 0.5
p = 1
"""


def mesh(count):
    """`count` by `count` quadrilaterals on the unit square, in Gmsh's format 2.2."""
    side, cells = range(count + 1), range(count)

    def node(x, y):
        return 1 + x + y * len(side)

    borders = {
        "periodic_x_l": [(node(0, it), node(0, it + 1)) for it in cells],
        "periodic_x_r": [(node(count, it), node(count, it + 1)) for it in cells],
        "periodic_y_l": [(node(it, 0), node(it + 1, 0)) for it in cells],
        "periodic_y_r": [(node(it, count), node(it + 1, count)) for it in cells],
    }
    names = ['2 1 "fluid"', *(f'1 {tag} "{name}"' for tag, name in enumerate(borders, 2))]
    elements = [
        f"1 2 {tag} {tag} {first} {second}"
        for tag, lines in enumerate(borders.values(), 2)
        for first, second in lines
    ] + [
        f"3 2 1 1 {node(x, y)} {node(x + 1, y)} {node(x + 1, y + 1)} {node(x, y + 1)}"
        for y in cells
        for x in cells
    ]
    sections = {
        "PhysicalNames": names,
        "Nodes": [f"{node(x, y)} {x / count} {y / count} 0" for y in side for x in side],
        "Elements": [f"{number} {it}" for number, it in enumerate(elements, 1)],
    }
    return "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n" + "".join(
        "\n".join([f"${title}", str(len(lines)), *lines, f"$End{title}\n"])
        for title, lines in sections.items()
    )


def write(directory, cells=CELLS, steps=STEPS):
    step = STEP * CELLS / cells
    (directory / "square.msh").write_text(mesh(cells))
    (directory / "wave.ini").write_text(SETTINGS.format(step=step, end=steps * step))
