/** The dashboard's form: a job as text that someone typed, with the files that they uploaded. */
import { z } from 'zod'
import { OutputFile } from '../files.ts'
import { JobId, Sha256 } from '../ids.ts'
import { LIMITS } from '../limits.ts'
import { Count, type Methods, ofJob, Remarks } from './method.ts'
import { InputSummary } from './results.ts'

const typed = (description: string): z.ZodOptional<z.ZodString> => z.string().optional().describe(description)

export const FormFields = z.strictObject({
  command: typed('One command line. Give this, `script` or `jobFile`'),
  script: typed('A script, whose batch directives are read'),
  args: typed("The script's arguments, as one line"),
  jobFile: typed('A job file, whose inputs name uploads'),
  name: typed('As `--name`'),
  sweep: typed('A line for each `--sweep`'),
  sweepTable: typed('What a `--sweep-file` would hold'),
  array: typed('As `--array`'),
  cpus: typed('As `--cpus`'),
  memory: typed('As `--mem`'),
  time: typed('As `--time`'),
  gpus: typed('As `--gpus`'),
  outputs: typed('A line for each `--outputs`'),
  env: typed('A line for each `--env`'),
  secrets: typed('Names of secrets, with commas or spaces between them'),
  modules: typed('Names of modules, with commas or spaces between them'),
  sites: typed('Names of sites, with commas or spaces between them, or `any`'),
  retries: typed('As `--retries`'),
  deadline: typed("As `--deadline`. A time without a zone is in the node's"),
  budget: typed('As `--budget`'),
  workdir: typed('As `--chdir`, but an absolute path'),
})
export type FormFields = z.infer<typeof FormFields>
export type FormField = keyof FormFields

export const FormProblem = z.object({
  field: z
    .enum([...FormFields.keyof().options, 'inputs'])
    .nullable()
    .describe('null if it concerns the whole job'),
  message: z.string().describe('The cause and the fix'),
})
export type FormProblem = z.infer<typeof FormProblem>

export const Upload = OutputFile.pick({ path: true, sha256: true, executable: true }).strict()
export type Upload = z.infer<typeof Upload>

const Names = z.array(z.string().max(LIMITS.pathLength)).max(LIMITS.entriesPerTree).default([])

export const FORM_METHODS = {
  'form.submit': {
    summary: "Submit a job from a form, by `peerbatch submit`'s rules. No path in it names a file of the node.",
    access: 'user',
    params: z.strictObject({
      fields: FormFields.default({}).describe('What was typed. An empty field counts as left out'),
      uploads: z.array(Upload).max(LIMITS.inputFilesPerJob).default([]).describe('Inputs that were sent to /blobs'),
      secrets: z.record(z.string(), z.string()).default({}).describe('The value of each secret that the job names'),
      earlier: z
        .strictObject({
          job: JobId.describe('A job of yours'),
          withoutInputs: Names.describe('Names of its inputs to leave out'),
          withoutSettings: Names.describe('Keys of its settings to leave out'),
        })
        .optional()
        .describe('Keep the inputs and settings that `form.fill` lists for this job'),
      dryRun: z.boolean().default(false).describe('Only check the form'),
      idempotencyKey: z.string().min(1).max(LIMITS.nameLength).optional().describe('As for `job.submit`'),
    }),
    result: z.object({
      problems: z.array(FormProblem).describe('Nothing was submitted if there is any'),
      jobId: z.string().nullable().describe('null unless a job was submitted'),
      taskCount: Count.describe('0 if there is a problem'),
      secrets: z.array(z.string()).describe('The secrets that the job names, as far as it could be read'),
      remarks: Remarks,
    }),
  },
  'form.fill': {
    summary: 'The form that would submit a job of yours again.',
    access: 'user',
    params: ofJob,
    result: z.object({
      fields: FormFields.describe('For `form.submit`'),
      inputs: z.array(InputSummary).describe('They need no upload'),
      settings: z
        .array(z.object({ key: z.string(), name: z.string(), value: z.string() }))
        .describe('What the job has that no field says, such as its software, in words'),
    }),
  },
  'form.read': {
    summary:
      'An uploaded script, job file or sweep file as the text of its field, decoded as `peerbatch submit` would.',
    access: 'user',
    params: z.strictObject({
      field: FormFields.keyof().extract(['script', 'jobFile', 'sweepTable']).describe('The field that it is for'),
      name: z.string().min(1).max(LIMITS.pathLength).describe("The file's name"),
      sha256: Sha256.describe("The file's hash"),
    }),
    result: z.object({ text: z.string().describe("The field's text"), remarks: Remarks }),
  },
} as const satisfies Methods
