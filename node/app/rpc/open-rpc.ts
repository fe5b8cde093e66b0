/** The OpenRPC document that `rpc.discover` returns, generated from `METHODS`. */
import { z } from 'zod'
import { METHODS, RPC_VERSION } from '../../../protocols/rpc.ts'
import { VERSION } from '../../base/version.ts'

let document: object | undefined

export function openRpcDocument(): object {
  document ??= {
    openrpc: '1.3.2',
    info: {
      title: 'peerbatch',
      version: RPC_VERSION,
      description:
        `The API of a peerbatch ${VERSION} node. POST calls to /rpc with "Authorization: Bearer TOKEN". ` +
        'Files go by PUT and GET /blobs/SHA256.',
    },
    methods: Object.entries(METHODS).map(([name, { summary, access, params, result }]) => {
      const { properties = {}, required = [] } = jsonSchema(params)
      const described = Object.entries(properties).map(([name, schema]) => ({
        name,
        required: required.includes(name),
        schema,
      }))
      return {
        name,
        summary,
        'x-access': access,
        paramStructure: 'by-name',
        // OpenRPC wants the required parameters first.
        params: described.sort((a, b) => Number(b.required) - Number(a.required)),
        result: { name: 'result', schema: jsonSchema(result) },
      }
    }),
  }
  return document
}

/** Read as input, parameters show every spelling, and results allow the fields that later releases add. */
function jsonSchema(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  const { $schema: _dialect, ...generated } = z.toJSONSchema(schema, { io: 'input', target: 'draft-7' })
  return generated
}
