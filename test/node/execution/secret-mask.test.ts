import { expect, test } from 'vitest'
import { SecretMask, valuesToMask } from '../../../node/execution/secret-mask.ts'
import { Random } from '../../../src/model/random.ts'

test('however a log is cut into pieces, exactly the bytes of its secrets are masked', () => {
  const random = new Random(1)
  const word = (length: number) => Array.from({ length }, () => 'ab'[random.below(2)]).join('')
  for (let round = 0; round < 500; round++) {
    const [secrets, log] = [[word(4), word(6)], word(60)]
    const expected = [...log]
    for (let at = 0; at < log.length; at++) {
      for (const secret of secrets) if (log.startsWith(secret, at)) expected.fill('*', at, at + secret.length)
    }
    const mask = new SecretMask(secrets)
    let shown = ''
    for (let at = 0, length = 0; at < log.length; at += length) {
      length = random.below(8)
      shown += mask.add(Buffer.from(log.slice(at, at + length)))
    }
    expect(shown + mask.rest()).toBe(expected.join(''))
  }
})

test.each([
  ['sesame-1\r', 'Bearer sesame-1.', 'Bearer ********.'],
  [' sesame-1\n', 'Bearer sesame-1.', 'Bearer ********.'],
  ['sesame-1\nsesame-2', 'sesame-1 sesame-2', '******** ********'],
  ['{\r\n  sesame-1\r\n}', "'{\\r\\n  sesame-1\\r\\n}'", "'{\\r\\n  ********\\r\\n}'"],
  ['ab\ncd\nef', 'ab ab\ncd\nef', 'ab ********'],
])('the secret %j is masked in %j', (KEY, log, shown) => {
  const mask = new SecretMask(valuesToMask({ secrets: { names: ['KEY'] }, env: { KEY } }))
  expect(`${mask.add(Buffer.from(log))}${mask.rest()}`).toBe(shown)
})
