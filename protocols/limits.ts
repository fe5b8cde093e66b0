/** Every bound on what users and peers may send. docs/reference/limits.md lists them for users. */

const KiB = 1024
const MiB = 1024 * KiB

export const LIMITS = {
  tasksPerJob: 10_000_000,
  /** Each round of a repeated step counts, and so do its needs. */
  stepsPerJob: 50_000,
  needsPerJob: 1_000_000,
  /** In `after`. */
  jobsAwaited: 1_000,
  inputFilesPerJob: 50_000,
  outputFilesPerTask: 50_000,
  /** Files, folders and links together. */
  entriesPerTree: 100_000,
  outputPatterns: 1_000,
  /** The files, folders and links in one folder of software or one image, and their size. */
  softwareEntries: 1_000_000,
  softwareBytes: 100 * 1024 * MiB,
  /** In `software`, with those that go along. */
  softwareFolders: 100,
  modules: 100,
  /** Of a script that travels: the lists of modules that it may have loaded, and each kind of answer of its stand-ins. */
  moduleSets: 64,
  standInAnswers: 1_000,
  /** A script's folder travels without being asked for only up to this size. */
  scriptFolderBytes: 1024 * MiB,
  scriptFolderEntries: 10_000,
  /** Of one machine: the modules in each branch of its hierarchy, and the branches. */
  modulesListed: 50_000,
  moduleBranches: 500,
  datasets: 100,
  mounts: 500,
  deliveryTargets: 10_000,
  /** Of one TES task. Its job needs a few patterns beside those of the outputs. */
  tesExecutors: 100,
  tesOutputs: 990,
  /** Of one pack before it is compressed, and of the list of a tree's packs. */
  packBytes: 8 * MiB,
  indexBytes: 32 * MiB,
  packsPerTree: 200_000,
  /** Of an input that is given as an address. */
  remoteFileBytes: 1024 * 1024 * MiB,
  addressLength: 16 * KiB,
  redirects: 10,
  /** For each user. Further ones wait. */
  downloadsAtOnce: 4,
  pathLength: 1_024,
  /** Of the folders that a task makes, whether or not they are outputs. */
  folderDepth: 1_000,
  /** Linux refuses a longer argument or variable. */
  argumentLength: 128 * KiB - 1,
  commandArguments: 10_000,
  /** In `env`. */
  variables: 10_000,
  /** Of one line for `--each-line`, which must fit in a variable. */
  commandLineBytes: 127 * KiB,
  secrets: 32,
  secretLength: 16 * KiB,
  /** A shorter secret is not looked for in logs and specs, where it could stand by chance. */
  shortestMaskedSecret: 6,
  notifyLength: 1_000,
  /** A site's notify command is ended after this long. */
  notifySeconds: 30,
  /** Of a job that reuses another's results, and of that other. */
  tasksWithReuse: 100_000,
  labels: 1_000,
  sweepParameters: 1_000,
  /** Of an array's indexes, and of any other notation. */
  notationLength: MiB,
  checkpointPaths: 100,
  /** The files, folders and links in one checkpoint, and the size of their list. */
  checkpointEntries: 10_000,
  checkpointListBytes: 4 * MiB,
  graceSeconds: 600,
  batchOptions: 100,
  scriptLength: 4 * MiB,
  directivesPerScript: 1_000,
  nameLength: 200,
  reasonLength: 2_000,
  retries: 100,
  timeSeconds: 3_650 * 86_400,
  /** In each of `placement.sites` and `placement.excludeSites`. */
  sitesNamed: 500,
  /** A job file, and the body of a JSON-RPC request. */
  requestBytes: 16 * MiB,
  callsPerBatch: 1_000,
  tasksPerPage: 10_000,
  /** The timeline of a larger job shows a sample. */
  timelineTasks: 1_000,
  /** Lists and objects inside each other, in a request. */
  requestDepth: 32,
  /** Memory follows this, not the request's size: `[],` takes 3 bytes to send and many times that to hold. */
  requestValues: 1_000_000,
  /** Room for a workflow's steps. */
  fieldsPerObject: 50_000,
  /** The answers to one batch. */
  answerBytes: 64 * MiB,
  /** The faulty parameters in one batch. */
  faultyBytes: 256 * KiB,
  connections: 10_000,
  usersPerSite: 10_000,
  /** Of one user's requests that are being read or answered. */
  openRequestBytes: 64 * MiB,
  /** This and the next two hold for each user but the owner. */
  callsPerSecond: 10_000,
  openCalls: 5_000,
  unfinishedJobs: 100_000,
  /** Of each detail of an entry. */
  auditValueLength: 4_096,
  /** One frame between peers or from a worker: room for the largest spec or list of outputs. */
  frameBytes: 64 * MiB,
  /** Tasks in one assignment, and attempts in one page of any other message. */
  attemptsPerMessage: 1_000,
  /** Both logs of a task that names no `disk`. */
  logBytes: 4096 * MiB,
  /** A task that is stopped for its logs keeps this much of the start of each, and as much of the end. */
  logHalfBytes: 4 * MiB,
  /** A log up to this size travels inside the report, which saves a file and a transfer. */
  inlineLogBytes: 4 * KiB,
  logPageBytes: 256 * KiB,
} as const
