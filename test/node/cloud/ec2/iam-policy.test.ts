import { readdirSync, readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { SITE_TAG } from '../../../../node/cloud/ec2/ec2-client.ts'

const root = new URL('../../../../', import.meta.url)
const read = (path: string) => readFileSync(new URL(path, root), 'utf8')
const statements: { Action: string | string[]; Resource: string | string[]; Condition?: object }[] = JSON.parse(
  read('docs/iam-policy.json'),
).Statement

/** AWS checks these on behalf of RunInstances. */
const IMPLIED = ['ec2:CreateTags', 'ssm:GetParameters', 'iam:CreateServiceLinkedRole']

test('the policy allows every action that the provider can send, and no other', () => {
  const sources = readdirSync(new URL('node/cloud/ec2', root)).filter((name) => name.endsWith('.ts'))
  const sent = sources.flatMap((name) =>
    [...read(`node/cloud/ec2/${name}`).matchAll(/import \{([^}]*)\} from '@aws-sdk\/client-([\w-]+)'/g)].flatMap(
      ([, names = '', service]) =>
        [...names.matchAll(/\b(\w+)Command\b|\bpaginate(\w+)/g)].map(
          ([, command, paged]) => `${service?.replace('-', '')}:${command ?? paged}`,
        ),
    ),
  )
  expect(new Set(statements.flatMap(({ Action }) => Action))).toEqual(new Set([...sent, ...IMPLIED]))
})

test("the policy launches and ends only instances with a site's tag", () => {
  const onInstances = statements.filter(
    ({ Action, Resource }) => /RunInstances|Terminate/.test(`${Action}`) && /:instance\/|^\*$/.test(`${Resource}`),
  )
  expect(onInstances.map(({ Condition }) => Condition)).toEqual([
    { Null: { [`aws:RequestTag/${SITE_TAG}`]: 'false' } },
    { Null: { [`aws:ResourceTag/${SITE_TAG}`]: 'false' } },
  ])
})
