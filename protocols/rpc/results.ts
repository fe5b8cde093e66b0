/** Looking at a job without fetching it: what was submitted, its files, and the start of one. */
import { z } from 'zod'
import { Blob } from '../files.ts'
import { Sha256 } from '../ids.ts'
import { LIMITS } from '../limits.ts'
import { Count, Cursor, type Methods, NextCursor, ofJob, PageSize, State } from './method.ts'

const Step = z.string().max(LIMITS.nameLength)
const Texts = z.array(z.string())

export const InputSummary = z.object({
  name: z.string().describe("A file at the top of the task's folder, or a folder there, which ends in a slash"),
  files: Count.describe('How many files it stands for'),
  sizeBytes: Count.describe('Of those files'),
})
export type InputSummary = z.infer<typeof InputSummary>

export const RESULT_METHODS = {
  'job.submitted': {
    summary: "What a job, or one of its steps, was given to run, with the site's defaults. Secrets are only named.",
    access: 'user',
    params: ofJob.extend({ step: Step.optional().describe('Of a workflow. Default: its first step') }),
    result: z.object({
      steps: Texts.describe("A workflow's steps"),
      step: z.string().nullable().describe('The one that is described'),
      command: Texts.nullable().describe('The program and its arguments'),
      script: z.string().nullable().describe('Its whole text'),
      args: Texts.describe("The script's arguments"),
      settings: z
        .array(z.object({ name: z.string(), value: z.string() }))
        .describe('Resources, software, image, modules and all else that is set, in words'),
      variables: z
        .record(z.string(), z.string().nullable())
        .describe("null for a batch script's values, which may come from the submitting shell and hold its keys"),
      inputs: z.array(InputSummary).describe('The first 200'),
      omittedInputs: Count.describe('How many more there are'),
    }),
  },
  'job.files': {
    summary: "The files of ended tasks, as one list. Unlike job.outputs' limit, this one counts files.",
    access: 'user',
    params: ofJob.extend({
      step: Step.optional().describe('Only this step'),
      round: z.int().positive().optional().describe('With `index`. Default: the latest that has begun'),
      index: Count.optional().describe('Only the task with this index'),
      limit: PageSize,
      cursor: Cursor,
    }),
    result: z.object({
      files: z.array(
        Blob.extend({
          path: z.string().describe('Where `fetch` puts it'),
          step: z.string().nullable().describe('null in a job without steps'),
          round: Count.nullable().describe('From 1; null unless the step is repeated'),
          index: Count.describe("Its task's"),
          state: State.describe("Its task's"),
        }),
      ),
      nextCursor: NextCursor,
    }),
  },
  'blob.preview': {
    summary: 'What a file of yours holds, told by its content, and the start of it.',
    access: 'user',
    params: z.strictObject({
      sha256: Sha256.describe("The file's hash"),
      name: z
        .string()
        .max(LIMITS.pathLength)
        .default('')
        .describe('Text is read as a table if this ends in .csv, .tsv or .tab'),
    }),
    result: z.object({
      text: z.string().nullable().describe('null unless it is text'),
      table: z
        .object({
          title: Texts.describe('The lines above the header'),
          header: Texts.describe('The first full row'),
          rows: z.array(Texts).describe('Each is as long as the header'),
        })
        .nullable()
        .describe('null unless the text can be read as a table'),
      pictureType: z.string().nullable().describe('Its media type, if it is a picture'),
      isCut: z.boolean().describe('Whether the file holds more than the text or the table'),
    }),
  },
} as const satisfies Methods
