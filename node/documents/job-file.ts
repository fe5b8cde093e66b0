/** Job files: a spec in YAML or JSON, whose inputs, software and workdir may be paths relative to the file. */

import { dirname, resolve } from 'node:path'
import { z } from 'zod'
import { Usd } from '../../protocols/cloud.ts'
import { JobFields, SpecInput, StepFields } from '../../protocols/job-fields.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { notation, PlainText } from '../../protocols/notation.ts'
import { Image, Modules, Software } from '../../protocols/software.ts'
import { StepName } from '../../protocols/steps.ts'
import type { FieldPath } from './issues.ts'
import { readDeadline, readGoal, readUsd } from './terms-notation.ts'
import { decodeText, readBytes, withUnixLines } from './text-file.ts'
import { YamlDocument } from './yaml-document.ts'

const Inputs = z
  .array(z.union([PlainText.min(1), SpecInput], { error: 'expected a path, or { path, sha256 }' }))
  .max(LIMITS.entriesPerTree)
  .default([])

const PATHS = {
  inputs: Inputs.describe("Files, folders, globs and addresses to copy into each task's folder. See docs/inputs.md"),
  shared: Inputs.optional().describe('Like `inputs`, but read-only, and not copied for each task'),
  datasets: z
    .preprocess((value) => (typeof value === 'string' ? [value] : value), JobFields.shape.datasets)
    .optional()
    .describe('Folders that the site must have under these names'),
  workdir: PlainText.min(1).optional().describe('Run in this folder, at home only, with no `inputs` or `outputs`'),
  software: z
    .preprocess(
      (value) => (typeof value === 'string' ? [value] : value),
      z
        .array(z.union([PlainText.min(1), Software], { error: 'expected a path' }), {
          error: 'expected a list of paths, or none',
        })
        .max(LIMITS.softwareFolders),
    )
    .optional()
    .describe(
      'Environments and folders of programs to send along, or `none`. Omitted: the active environment. See docs/software.md',
    ),
  image: z
    .union([PlainText.min(1), Image], { error: 'expected a reference to an image, or the path of one' })
    .optional()
    .describe('The container image to run in. See docs/images.md'),
  modules: z
    .preprocess((value) => (typeof value === 'string' ? [value] : value), Modules)
    .optional()
    .describe('Environment modules that the site must have. See docs/modules.md'),
}

export const FileFields = JobFields.extend({
  ...PATHS,
  steps: z
    .record(StepName, StepFields.extend(PATHS))
    .optional()
    .describe('Makes the job a workflow. Each named step takes the fields of a job. See docs/workflows.md'),
  deadline: notation(readDeadline)
    .optional()
    .describe('When the job should have ended. Missing it cancels nothing. See docs/deadlines.md'),
  budgetUsd: notation(readUsd)
    .pipe(Usd)
    .optional()
    .describe('The most to spend on instances, in US dollars. Omitted: nothing is rented'),
  goal: notation(readGoal).optional().describe('`cheapest` (the default), `safest` or `fastest`'),
})

export interface JobFile {
  /** Each is valid by itself. The rules that span several apply once flags have had their say. */
  fields: z.infer<typeof FileFields>
  /** What its relative paths start from. */
  folder: string
  placeOf(path: FieldPath): string
}

export function readJobFile(path: string, bytes: Buffer = readBytes(path)): JobFile {
  const document = new YamlDocument(path, withUnixLines(decodeText(path, bytes)))
  return {
    fields: document.read(FileFields),
    folder: dirname(resolve(path)),
    placeOf: (field) => document.placeOf(field),
  }
}
