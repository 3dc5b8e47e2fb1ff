// Line icons on a 24-unit grid.

import { svg } from "./dom.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";
const PATHS = {
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  runs: "M3 12h4l3-7 4 14 3-7h4",
  agent: "M5 8h14v11H5zM12 8V4M9.5 13v1M14.5 13v1M2 12v3M22 12v3",
  stats: "M5 20v-8M12 20V4M19 20V9",
  memory: "M6 4h12v17l-6-4-6 4z",
  arrive: "M12 3v12M7 10l5 5 5-5M4 20h16",
  plus: "M12 5v14M5 12h14",
  check: "M5 12.5l4.5 4.5L19 7.5",
  cross: "M6 6l12 12M18 6L6 18",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  clock: `${RING}M12 7v5l3 2`,
  warning: "M12 4l9.5 16h-19zM12 10v4M12 17v.1",
  info: `${RING}M12 11v5M12 8v.1`,
  shield: "M12 3l8 3v6c0 4.5-3.5 7.5-8 9-4.5-1.5-8-4.5-8-9V6z",
  person: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM4.5 20c1-6 14-6 15 0",
  message: "M4 5h16v11H10l-4 4v-4H4z",
  tool: "M8 7l-5 5 5 5M16 7l5 5-5 5",
  fork: "M7 3v18M7 15c0-6 10-2 10-9V4M14 7l3-3 3 3",
  undo: "M9 5L4 10l5 5M4 10h11a4.5 4.5 0 0 1 0 9h-3",
  external: "M14 4h6v6M20 4l-9 9M18 14v6H4V6h6",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
  pause: "M8 5v14M16 5v14",
  play: "M7 4.5v15l12-7.5z",
  flag: "M6 21V4h12l-3 4.5 3 4.5H6",
  book: "M5 4h14v16H5zM9 9h6M9 13h6",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
