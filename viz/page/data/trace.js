// The trace's processes, lanes and names: everything that is known without inflating a block.

import { Kind, ROLE_OF_KIND, Role } from "../constants.js";

export class Trace {
  /** @type {EventLane[][]} */
  lanesOfProcess;
  /** @type {EventLane[][]} One lane for each process that used the GPU. */
  lanesOfGpu;
  /** @type {Map<number, Lane>} */
  overlapOfGpu = new Map();
  /** @type {Map<number, number>} */
  processOfRank = new Map();
  /** @type {number[]} */
  shown = [];

  /** @param {Manifest} manifest */
  constructor(manifest) {
    this.manifest = manifest;
    this.processes = manifest.processes;
    /** @type {Span} */
    this.span = [manifest.start_ns, manifest.end_ns];
    this.lanesOfProcess = manifest.processes.map(() => []);
    this.lanesOfGpu = manifest.gpus.map(() => []);
    manifest.lanes.forEach((lane, id) => {
      if (lane.process === null) {
        this.overlapOfGpu.set(lane.source, lane);
        return;
      }
      const numbered = Object.assign(lane, { id, process: lane.process });
      this.lanesOfProcess[lane.process].push(numbered);
      if (lane.role === Role.GPU) this.lanesOfGpu[lane.source].push(numbered);
    });
    manifest.processes.forEach(({ rank, shown }, process) => {
      if (!this.processOfRank.has(rank)) this.processOfRank.set(rank, process);
      if (shown) this.shown.push(process);
    });
    this.roles = new Set(manifest.lanes.map((lane) => lane.role));
  }

  /** The lanes that show an event: its own and, for GPU work, its GPU's.
   * @param {number} track @param {number} kind */
  lanesOf(track, kind) {
    const { process, gpu } = this.manifest.tracks[track];
    // A further operation of an MPI call is found where its call is drawn.
    const role = ROLE_OF_KIND[kind === Kind.MPI_PART ? Kind.MPI : kind];
    return this.lanesOfProcess[process].filter((lane) =>
      lane.role === Role.GPU
        ? role === Role.STREAM && lane.source === gpu
        : lane.role === role && lane.source === track,
    );
  }

  /** @param {number} name */
  label(name) {
    return this.manifest.labels[name] ?? this.manifest.names[name];
  }

  /** @param {number} process */
  processTitle(process) {
    const { rank, role, pid } = this.processes[process];
    return role === "child" ? `Rank ${rank} child ${pid ?? ""}`.trim() : `Rank ${rank}`;
  }

  /** For each name, whether it contains the text; null if there is no text.
   * @param {string} text */
  namesMatching(text) {
    const { names } = this.manifest;
    if (!text) return null;
    // A quoted name is how a table row asks for exactly its own events.
    const exact = /^"(.*)"$/s.exec(text)?.[1];
    if (exact !== undefined) return Uint8Array.from(names, (name) => Number(name === exact));
    const wanted = text.toLowerCase();
    return Uint8Array.from(names, (name) => Number(name.toLowerCase().includes(wanted)));
  }
}
