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
  inputs: Inputs,
  shared: Inputs.optional(),
  datasets: z.preprocess((value) => (typeof value === 'string' ? [value] : value), JobFields.shape.datasets).optional(),
  workdir: PlainText.min(1).optional(),
  software: z
    .preprocess(
      (value) => (typeof value === 'string' ? [value] : value),
      z
        .array(z.union([PlainText.min(1), Software], { error: 'expected a path' }), {
          error: 'expected a list of paths, or none',
        })
        .max(LIMITS.softwareFolders),
    )
    .optional(),
  image: z
    .union([PlainText.min(1), Image], { error: 'expected a reference to an image, or the path of one' })
    .optional(),
  modules: z.preprocess((value) => (typeof value === 'string' ? [value] : value), Modules).optional(),
}

const FileFields = JobFields.extend({
  ...PATHS,
  steps: z.record(StepName, StepFields.extend(PATHS)).optional(),
  deadline: notation(readDeadline).optional(),
  budgetUsd: notation(readUsd).pipe(Usd).optional(),
  goal: notation(readGoal).optional(),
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
