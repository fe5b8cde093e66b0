/**
 * GA4GH Task Execution Service 1.1: its requests, under the specification's names.
 * No default is filled in, as clients of TES 1.0 refuse a task that comes back with fields that they do not know.
 */
import { z } from 'zod'
import { LIMITS } from './limits.ts'
import { PlainText, VariableName } from './notation.ts'
import { isPattern, literalStart, plainPath, whyNoFileAt } from './tes-paths.ts'

export const TES_VERSION = '1.1.0'

export const TesState = z.enum([
  'UNKNOWN',
  'QUEUED',
  'INITIALIZING',
  'RUNNING',
  'PAUSED',
  'COMPLETE',
  'EXECUTOR_ERROR',
  'SYSTEM_ERROR',
  'CANCELED',
  'PREEMPTED',
  'CANCELING',
])
export type TesState = z.infer<typeof TesState>

const FileType = z.enum(['FILE', 'DIRECTORY'])
export type FileType = z.infer<typeof FileType>

const Text = z.string().max(LIMITS.addressLength)
const Address = PlainText.max(LIMITS.addressLength)
const Argument = PlainText.max(LIMITS.argumentLength)
const Tags = z
  .record(Text, Text)
  .refine((tags) => Object.keys(tags).length <= LIMITS.labels, `has too many entries: the limit is ${LIMITS.labels}`)

const isAbsolute = (path: string): boolean => path.startsWith('/') && !path.split('/').includes('..')
const NOT_ABSOLUTE = { error: 'expected an absolute path in the container, without ".." parts', abort: true }

/** Some clients send an empty text for a field that they leave out. */
const OptionalPath = PlainText.max(LIMITS.pathLength)
  .refine((path) => path === '' || isAbsolute(path), NOT_ABSOLUTE)
  .optional()

const FilePath = PlainText.max(LIMITS.pathLength)
  .refine(isAbsolute, NOT_ABSOLUTE)
  .superRefine((path, context) => {
    const why = whyNoFileAt(plainPath(path))
    if (why) context.addIssue(why)
  })

const FileFields = z.object({
  name: Text.optional(),
  description: Text.optional(),
  path: FilePath,
  type: FileType.optional(),
})

export const InputFields = FileFields.extend({
  url: Address.optional(),
  content: z.string().optional(),
  streamable: z.boolean().optional(),
})

const Input = InputFields.superRefine(({ url, content, type }, context) => {
  if (!url && content === undefined) context.addIssue('an input needs a url or content')
  else if (type === 'DIRECTORY' && content) context.addIssue('content makes a file: leave out the type, or give a url')
})
export type TesInput = z.infer<typeof Input>

const Output = FileFields.extend({ url: Address.min(1), path_prefix: PlainText.optional() }).superRefine(
  (output, context) => {
    const refuse = (message: string): void => context.addIssue({ code: 'custom', path: ['path_prefix'], message })
    if (!isPattern(output)) return
    const start = literalStart(plainPath(output.path))
    if (!output.path_prefix) refuse(`a path with wildcards needs one, such as ${start}`)
    else if (!start.startsWith(plainPath(output.path_prefix))) refuse(`expected ${start}, or a start of it`)
    else if (start.lastIndexOf('/') === 0) context.addIssue('wildcards match only below a folder, as in /out/*.txt')
  },
)
export type TesOutput = z.infer<typeof Output>

const Executor = z.object({
  image: PlainText.min(1).max(LIMITS.pathLength),
  command: z
    .array(Argument)
    .min(1)
    .max(LIMITS.commandArguments)
    .refine(([program]) => program !== '', "the program's name is empty"),
  workdir: OptionalPath,
  stdin: OptionalPath,
  stdout: OptionalPath,
  stderr: OptionalPath,
  env: z.record(VariableName, Argument).optional(),
  ignore_error: z.boolean().optional(),
})
export type TesExecutor = z.infer<typeof Executor>

const Resources = z.object({
  cpu_cores: z.int32().nonnegative().optional(),
  ram_gb: z.number().nonnegative().optional(),
  disk_gb: z.number().nonnegative().optional(),
  preemptible: z.boolean().optional(),
  zones: z.array(Text).max(LIMITS.sitesNamed).optional(),
  backend_parameters: Tags.optional(),
  backend_parameters_strict: z.boolean().optional(),
})

/** What CreateTask takes. Unknown and read-only fields are dropped. */
export const TesTask = z.object({
  name: PlainText.max(LIMITS.addressLength).optional(),
  description: z.string().max(LIMITS.argumentLength).optional(),
  inputs: z.array(Input).max(LIMITS.inputFilesPerJob).optional(),
  outputs: z.array(Output).max(LIMITS.tesOutputs).optional(),
  resources: Resources.optional(),
  executors: z.array(Executor).min(1).max(LIMITS.tesExecutors),
  volumes: z.array(FilePath).max(LIMITS.mounts).optional(),
  tags: Tags.optional(),
})
export type TesTask = z.infer<typeof TesTask>

export const GetQuery = z.object({ view: z.enum(['MINIMAL', 'BASIC', 'FULL']).default('MINIMAL') })
export type TesView = z.infer<typeof GetQuery>['view']

const Repeated = z.union([Text.transform((one) => [one]), z.array(Text)]).default([])

export const ListQuery = GetQuery.extend({
  name_prefix: Text.default(''),
  state: TesState.optional(),
  tag_key: Repeated,
  tag_value: Repeated,
  page_size: z.coerce.number().int().min(0).max(2047).default(0),
  page_token: z
    .string()
    .regex(/^\d{0,15}$/, 'expected the next_page_token of the page before, or none')
    .default(''),
}).refine((query) => query.tag_value.length <= query.tag_key.length, 'each tag_value needs its tag_key')
export type ListQuery = z.infer<typeof ListQuery>
