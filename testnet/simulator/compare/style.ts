/** The report's style sheet. */
import { html } from './markup.ts'

export const STYLE = html`<style>
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem; color: #1c2430; background: #fff;
  font: 1rem/1.5 system-ui, sans-serif; overflow-wrap: break-word }
h1 { margin: 0.25rem 0 0.75rem; font-size: clamp(1.4rem, 4vw, 1.9rem); line-height: 1.2 }
h2 { margin: 2.25rem 0 0.25rem; font-size: 1.15rem; break-after: avoid }
h2 + p { margin: 0 0 0.75rem; break-after: avoid }
small, .aside { color: #566072 }
small { display: block; font-size: 0.75rem }

svg { width: 100%; overflow: visible }
text { fill: currentColor; font-size: 0.75rem }
rect { fill: var(--tone) }
path { fill: none; stroke: var(--tone); stroke-width: 2.5; vector-effect: non-scaling-stroke }
.grid { stroke: #dde1e7 }
.alone { --tone: #e69f00 }
.federated { --tone: #005a9c }
.other { --tone: #a9b2bf }
.yardstick { --tone: #1c2430 }
.lent { --tone: #6cc5a6 }
.borrowed { --tone: #7a3e8e }
path.other { stroke-dasharray: 8 4 }
path.yardstick { stroke-dasharray: 2 3; stroke-width: 2 }

.bars { display: grid; grid-template-columns: var(--labels, min(45%, 17rem)) minmax(0, 1fr); gap: 0.5rem;
  align-items: center; padding: 0.25rem 0; font-size: 0.875rem; line-height: 1.2; break-inside: avoid }
.plot { padding: 0.5rem 1.25rem 0 2.5rem }
.legend { display: flex; flex-wrap: wrap; gap: 0 1.25rem; font-size: 0.875rem; break-after: avoid }
.legend svg { width: 24px }
.sites { --labels: 5.5rem; display: grid; grid-template-columns: repeat(auto-fit, minmax(min(19rem, 100%), 1fr));
  gap: 0 2rem }
.whole { break-inside: avoid }

.scrolls { overflow-x: auto }
table { width: 100%; border-collapse: collapse; font-size: 0.875rem; font-variant-numeric: tabular-nums }
th, td { padding: 0.25rem 0.5rem; border-bottom: 1px solid #dde1e7; text-align: right; white-space: nowrap }
:is(th, td):nth-child(-n + 2) { text-align: left }

@media print {
  html { font-size: 10pt }
  body { margin: 0 auto }
  .scrolls { overflow: visible }
}
</style>`
