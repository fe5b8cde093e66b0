/** The fields of a zod schema, as nested lists. */
import { z } from 'zod'
import { entry } from './markdown.ts'

type Schema = z.core.JSONSchema.BaseSchema

export interface Field {
  name: string
  required: boolean
  schema: Schema
}

/** The schema as people write it. Zod leaves out the default of a field that is converted as it is read. */
export function asWritten(schema: z.ZodType): Schema {
  return z.toJSONSchema(schema, {
    io: 'input',
    unrepresentable: 'any',
    override({ zodSchema, jsonSchema }) {
      if (zodSchema instanceof z.ZodDefault) jsonSchema.default = zodSchema.def.defaultValue
    },
  })
}

/** The objects that a value may be, or be a list of. */
export function objectsIn(schema: Schema): Schema[] {
  if (schema.properties) return [schema]
  const inner = schema.anyOf ?? schema.oneOf ?? (schema.items ? [schema.items as Schema] : [])
  return inner.flatMap(objectsIn)
}

export function fieldsOf(schema: Schema): Field[] {
  const fields = objectsIn(schema).flatMap(({ properties, required = [] }) =>
    Object.entries(properties).map(([name, field]) => ({
      name,
      required: required.includes(name),
      schema: field as Schema,
    })),
  )
  return [...new Map(fields.map((field) => [field.name, field])).values()]
}

/** The fields of those named in `closed` are not listed. */
export function fieldList(fields: Field[], closed: string[] = []): string[] {
  return fields.flatMap((field) => {
    const inner = closed.includes(field.name) ? [] : fieldList(fieldsOf(field.schema))
    return [fieldEntry(field), ...inner.map((line) => `  ${line}`)]
  })
}

function fieldEntry({ name, required, schema }: Field): string {
  const { default: byDefault, enum: choices, description } = schema
  const hasDefault = byDefault !== undefined && typeof byDefault !== 'object'
  return entry(name, description, { required, choices, byDefault: hasDefault ? byDefault : undefined })
}
