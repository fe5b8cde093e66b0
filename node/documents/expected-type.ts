/** What a schema expects at one place of a document: enough to tell text from a number before YAML guesses. */
import type { z } from 'zod'

type Definition = z.core.$ZodTypes['_zod']['def']

export class ExpectedType {
  readonly #alternatives: Definition[]

  constructor(schemas: z.core.$ZodType[]) {
    this.#alternatives = schemas.flatMap(alternativesOf)
  }

  allows(type: Definition['type']): boolean {
    return this.#alternatives.some((alternative) => alternative.type === type)
  }

  knows(key: string): boolean {
    return this.ofKey(key).#alternatives.length > 0
  }

  ofItems(): ExpectedType {
    return new ExpectedType(this.#alternatives.flatMap((list) => (list.type === 'array' ? [list.element] : [])))
  }

  ofKey(key: string): ExpectedType {
    return new ExpectedType(
      this.#alternatives.flatMap((map) => {
        if (map.type === 'record') return [map.valueType]
        return (map.type === 'object' && Object.hasOwn(map.shape, key) && map.shape[key]) || []
      }),
    )
  }
}

function alternativesOf(schema: z.core.$ZodType): Definition[] {
  const definition = (schema as z.core.$ZodTypes)._zod.def
  if ('innerType' in definition) return alternativesOf(definition.innerType)
  if (definition.type === 'pipe') {
    // `z.preprocess` is a pipe that starts with a function, which says nothing of what it takes.
    return alternativesOf(definition.in._zod.def.type === 'transform' ? definition.out : definition.in)
  }
  if (definition.type === 'union') return definition.options.flatMap(alternativesOf)
  return [definition]
}
