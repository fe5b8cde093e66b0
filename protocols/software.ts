/**
 * Software that travels with a job: folders of programs, images and the names of environment modules.
 * A folder or an image is a packed tree, which a job names by one hash however many files it has. See docs/software.md.
 */
import { z } from 'zod'
import { boundedList, boundedRecord } from './bounded-collections.ts'
import { Blob } from './files.ts'
import { LIMITS } from './limits.ts'
import { isWithin, SANDBOX_PATHS } from './mount-rules.ts'
import { Argument, PlainText, VariableName } from './notation.ts'
import { isInsidePath } from './tree.ts'

const Bytes = z.int().nonnegative()

/** The blob is the tree's index. The other two sizes are the sums over its packs. */
export const PackedTree = Blob.extend({
  sizeBytes: Bytes.max(LIMITS.indexBytes),
  packedBytes: Bytes,
  unpackedBytes: Bytes.max(LIMITS.softwareBytes),
})
export type PackedTree = z.infer<typeof PackedTree>

export const Pack = Blob.extend({
  sizeBytes: Bytes.max(2 * LIMITS.packBytes),
  unpackedBytes: Bytes.max(LIMITS.packBytes),
})
export type Pack = z.infer<typeof Pack>

/** The packs of a tree, in the order in which they are unpacked. node/files/packs/pack-format.ts says what one holds. */
export const TreeIndex = z.object({ version: z.literal(1), packs: boundedList(Pack, LIMITS.packsPerTree) })
export type TreeIndex = z.infer<typeof TreeIndex>

/** As `getconf GNU_LIBC_VERSION` prints it, or `musl`. */
export const Libc = z.string().regex(/^(glibc \d{1,3}(\.\d{1,3}){1,2}|musl)$/, 'expected as in "glibc 2.28", or "musl"')

const Name = z.string().min(1).max(LIMITS.nameLength)
const Variables = z.record(VariableName, Argument)

export function whyNotMountable(path: string): string | undefined {
  const isReserved = path === '/' || path === '/tmp' || SANDBOX_PATHS.some((top) => isWithin(path, top))
  return isReserved ? `software cannot appear at ${path}, as a task has its own: name another folder` : undefined
}

const MountPath = PlainText.max(LIMITS.pathLength).superRefine((path, context) => {
  const isPlain = path.startsWith('/') && (path === '/' || isInsidePath(path.slice(1)))
  const message = isPlain ? whyNotMountable(path) : 'expected an absolute path, without "." or ".." parts'
  if (message) context.addIssue({ code: 'custom', message })
})

const SoftwareFields = {
  path: MountPath.describe('Where the task finds the folder'),
  tree: PackedTree,
  partial: z
    .boolean()
    .optional()
    .describe("It is only the code of a project, whose other files its home's tasks still see"),
  variables: Variables.optional().describe("Set for the task, unless the job's `env` sets them"),
  searchPaths: z
    .record(VariableName, z.array(PlainText.min(1).max(LIMITS.pathLength)).max(LIMITS.softwareFolders))
    .optional()
    .describe('Folders that go first in a variable such as PATH'),
  arch: Name.optional().describe('What its programs were compiled for, by the name that Node gives it'),
  libc: Libc.optional().describe('The oldest C library with which its programs run'),
}
export const Software = z.strictObject(SoftwareFields, {
  error: ({ code }) => (code === 'invalid_type' ? onlyBySubmit('{ path, tree }') : undefined),
})
export type Software = z.infer<typeof Software>

export const SoftwareList = z.preprocess(
  (value) => (value === 'none' ? [] : value),
  z.array(Software).max(LIMITS.softwareFolders),
)

const ImageFields = {
  name: PlainText.max(LIMITS.pathLength).describe('As its user wrote it'),
  tree: PackedTree,
  variables: Variables.optional(),
  arch: Name,
}
export const Image = z.strictObject(ImageFields, {
  error: ({ code }) => (code === 'invalid_type' ? onlyBySubmit('{ name, tree, arch }') : undefined),
})
export type Image = z.infer<typeof Image>

export const ModuleName = z
  .string()
  .max(LIMITS.nameLength)
  .regex(/^\w[\w.+@~:-]*(\/[\w.+@~:-]+)*$/, 'expected the name of a module, as in gcc or gcc/12.2')
export const Modules = z.array(ModuleName).max(LIMITS.modules)

function onlyBySubmit(form: string): string {
  return `expected ${form}: a node does not read its users' files, so send this job with \`peerbatch submit\`, which packs them`
}

const PeerVariables = boundedRecord(VariableName, Argument, LIMITS.variables)

/** The same three fields as sites and workers pass them on. There, unknown fields are ignored. */
export const TaskSoftware = z.object({
  software: boundedList(
    z.object({
      ...SoftwareFields,
      variables: PeerVariables.optional(),
      searchPaths: boundedRecord(
        VariableName,
        boundedList(PlainText.max(LIMITS.pathLength), LIMITS.softwareFolders),
        LIMITS.softwareFolders,
      ).optional(),
    }),
    LIMITS.softwareFolders,
  ).optional(),
  image: z.object({ ...ImageFields, variables: PeerVariables.optional() }).optional(),
  modules: boundedList(ModuleName, LIMITS.modules).optional(),
})
export type TaskSoftware = z.infer<typeof TaskSoftware>
