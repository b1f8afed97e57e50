/** Each folder of `src/`, and the other folders that it may import. */
const BASE = ['net', 'wire', 'util', 'settings'];
const MAY_IMPORT = {
  cli: ['daemon', 'admin', 'tunnel', 'client', ...BASE],
  nodus: ['net', 'settings', 'util'],
  tunnel: ['client', 'net', 'wire', 'util'],
  daemon: ['services', 'admin', 'server', 'directory', 'relay', ...BASE],
  services: ['admin', 'server', 'directory', 'relay', ...BASE],
  server: ['directory', 'relay', ...BASE],
  directory: BASE,
  relay: BASE,
  client: ['net', 'wire', 'util'],
  admin: ['net', 'settings', 'util'],
  settings: ['net', 'util'],
  net: ['wire', 'util'],
  wire: [],
  util: [],
};

const directions = Object.entries(MAY_IMPORT).map(([folder, allowed]) => ({
  name: `imports-of-${folder}`,
  from: { path: `^src/${folder}/` },
  to: { path: '^src/[^/]+/', pathNot: `^src/(${[folder, ...allowed].join('|')})/` },
}));

const rules = [
  ...directions,
  {
    name: 'nodus-loads-nothing-of-the-rendezvous-protocol',
    from: { path: '^src/nodus/' },
    to: { path: '^src/wire/', reachable: true },
  },
  {
    name: 'java-and-raw-can-be-removed',
    from: { pathNot: '^src/client/((peer|options|index)\\.ts|java/|raw/)' },
    to: { path: '^src/client/(java|raw)/' },
  },
  { name: 'no-cycles', from: {}, to: { circular: true } },
  { name: 'no-unresolved-imports', from: {}, to: { couldNotResolve: true } },
  {
    name: 'services-do-not-import-each-other',
    from: { path: '^src/services/([^/]+)/' },
    to: { path: '^src/services/[^/]+/', pathNot: '^src/services/$1/' },
  },
  {
    name: 'only-the-list-imports-a-service',
    from: { pathNot: '^src/services/([^/]+/|index\\.ts)' },
    to: { path: '^src/services/[^/]+/' },
  },
];

export default {
  forbidden: rules.map((rule) => ({ ...rule, severity: 'error' })),
  options: {
    tsPreCompilationDeps: true,
    doNotFollow: { path: 'node_modules' },
    enhancedResolveOptions: {
      exportsFields: ['exports'],
      conditionNames: ['import', 'node', 'default'],
    },
  },
};
