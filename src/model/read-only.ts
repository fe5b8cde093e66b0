/** A view of state that belongs to another part. Nothing in it can be assigned to, and no method of it changes it. */

import type { Shape, SiteFilter } from '../../protocols/peer.ts'
import type { Machine } from '../../protocols/worker.ts'
import type { Stage } from './jobs/stages.ts'
import type { JobRecord, Paces } from './records/home.ts'

export type ReadOnly<T> = T extends string | number | boolean | undefined
  ? T
  : T extends Description
    ? Readonly<T>
    : T extends ReadonlyMap<infer K, infer V>
      ? ReadonlyMap<ReadOnly<K>, ReadOnly<V>>
      : T extends ReadonlySet<infer E>
        ? ReadonlySet<ReadOnly<E>>
        : T extends readonly (infer E)[]
          ? readonly ReadOnly<E>[]
          : T extends (...args: infer A) => infer R
            ? (...args: A) => ReadOnly<R>
            : { readonly [K in keyof T as IsCommand<K, T[K]> extends true ? never : K]: ReadOnly<T[K]> }

/** Plain data, which a view must be able to hand to the policies. */
type Description = JobRecord | Machine | Paces | Shape | SiteFilter | Stage

/** A method that returns nothing is there to change something. So are those that are named here. */
type IsCommand<Name, Member> = Name extends
  | 'linkTo'
  | 'guestOf'
  | 'queueOf'
  | 'share'
  | `${'add' | 'touch' | 'learn'}${string}`
  ? true
  : Member extends (...args: never[]) => infer R
    ? [Exclude<R, void>] extends [never]
      ? true
      : false
    : false
