import type { On, RenderSurface, SessionUsage } from 'claude-code'
import { type Engine, expect, mock, type Mounted, test } from 'claude-code/testing'

declare function setTimeout(callback: (value?: unknown) => void, ms: number): unknown

const NOW = Date.parse('2026-01-01T00:00:00Z')
const REPORT = '/home/user/.claude/cache/triflux/claude-band/s1'
const USAGE: SessionUsage = {
  startedAt: NOW,
  context: { window: 200_000, percent: 49 },
  cost: { usd: 0.42 },
  rateLimits: [
    { kind: 'five_hour', percentUsed: 31, resetsAt: '2026-01-01T02:05:30Z' },
    { kind: 'seven_day', percentUsed: 55, resetsAt: '2026-01-04T04:30:00Z' },
  ],
}
const PROPS = {
  hasSurvey: false,
  isCollapsed: false,
  isWorking: false,
  maxRows: 10,
  bodyColumns: 100,
  scroll: { offset: 0, bodyRows: 9 },
  view: {},
}
const ROW = 'c 5h 31% 2h05m · 1w 55% 3d04h · ctx 49% · $0.42'

/** A session with these figures, and the files that the mod writes in it. */
function session($: Engine, on: On, { usage = {}, env = {}, writable = true, beforeWrite = async () => {} } = {}) {
  const files: Record<string, unknown> = {}
  const state = { usage: { ...USAGE, ...usage }, files, clock: mock.clock(on, { now: NOW }) }
  mock.env(on, { HOME: '/home/user', ...env })
  on('session.id', () => ({ value: 's1' }))
  on('session.usage', () => ({ value: state.usage }))
  on('session.start', (_, e) => ({ cwd: e.cwd }))
  on('session.measure', (_, e) => ({ changed: e.changed }))
  on('session.end', (_, e) => ({ sessionId: e.sessionId }))
  on('ui.render', () => ({ type: 'Box', props: {}, children: [] }))
  on('fs.write', async (_, e) => {
    await beforeWrite()
    if (!writable) return { deny: 'read-only file system' }
    files[e.path] = JSON.parse(e.text)
    return { value: undefined }
  })
  const draw = (props = {}, surface: RenderSurface = 'terminal') =>
    $.ui.mount({
      plugin: 'triflux-mods',
      surface,
      component: 'AbovePrompt',
      props: { ...PROPS, ...props },
    })
  return Object.assign(state, { draw })
}

const row = async (ui: Pick<Mounted, 'find'>) => (await ui.find({ type: 'Text', text: /^c / }))?.text

test('draws the row and reports that it is shown', async ($, on) => {
  const { draw, files } = session($, on)

  expect(await row(await draw())).toBe(ROW)
  expect(files).toEqual({ [REPORT]: { shown: true, at: NOW, usage: USAGE } })
})

test('the latest draw has the last word, however slowly an earlier one reports', async ($, on) => {
  let writes = 0
  const beforeWrite = async () => {
    if (writes++ === 0) await new Promise(resolve => setTimeout(resolve, 200))
  }
  const { draw, files } = session($, on, { beforeWrite })

  await Promise.all([draw(), draw({ isCollapsed: true })])

  expect(files).toEqual({ [REPORT]: { shown: false, at: NOW, usage: USAGE } })
})

test('is yellow from 50% and red from 80%', async ($, on) => {
  const rateLimits = [
    { kind: 'five_hour', percentUsed: 50 },
    { kind: 'seven_day', percentUsed: 80 },
    { kind: 'spend_limit', percentUsed: 104.2 },
  ]
  const ui = await session($, on, { usage: { rateLimits } }).draw()

  expect(await row(ui)).toBe('c 5h 50% · 1w 80% · spend 104% · ctx 49% · $0.42')
  const shares = await ui.findAll({ type: 'Text', text: /^\d+%$/ })
  expect(shares.map(share => share.props.color)).toEqual(['yellow', 'red', 'red', 'green'])
})

test('drops what is missing, junk, unknown or past its reset', async ($, on) => {
  const rateLimits = [
    { kind: 'five_hour', percentUsed: 99, resetsAt: '2025-12-31T23:59:00Z' },
    { kind: 'seven_day', percentUsed: 5, resetsAt: 'soon' },
    { kind: 'spend_limit', percentUsed: null },
    { kind: 'new_kind', percentUsed: 1 },
  ]
  const { draw } = session($, on, { usage: { rateLimits, context: { window: 1 }, cost: undefined } })

  expect(await row(await draw())).toBe('c 1w 5%')
})

for (const [bodyColumns, fitted] of [
  [ROW.length, ROW],
  [ROW.length - 1, 'c 5h 31% 2h05m · 1w 55% 3d04h · ctx 49%'],
  [30, 'c 5h 31% · 1w 55% · ctx 49%'],
  [20, 'c 5h 31% · 1w 55%'],
  [5, undefined],
]) {
  test(`fits ${bodyColumns} columns`, async ($, on) => {
    const { draw, files } = session($, on)

    expect(await row(await draw({ bodyColumns }))).toBe(fitted)
    expect(files[REPORT]).toMatchObject({ shown: fitted !== undefined })
  })
}

test('steps aside for a survey', async ($, on) => {
  const { draw, files } = session($, on)

  expect(await row(await draw({ hasSurvey: true }))).toBeUndefined()
  expect(files[REPORT]).toMatchObject({ shown: false })
})

test('is not shown while collapsed', async ($, on) => {
  const { draw, files } = session($, on)
  await draw({ isCollapsed: true })

  expect(files[REPORT]).toMatchObject({ shown: false })
})

test('is not shown once the mod is turned off', async ($, on) => {
  const { draw, files } = session($, on)
  await draw()
  await $.session.end({ reason: 'unload', sessionId: 's1', resume: { id: 's1' } })

  expect(files[REPORT]).toMatchObject({ shown: false })
})

test('reports nothing from another surface', async ($, on) => {
  const { draw, files } = session($, on)

  expect(await row(await draw({}, 'desktop'))).toBe(ROW)
  expect(files).toEqual({})
})

test('follows new figures and the clock', async ($, on) => {
  const state = session($, on)
  await $.session.start({ cwd: '/', surface: 'terminal', isInteractive: true })
  const ui = await state.draw()

  state.usage = { ...USAGE, cost: { usd: 1.5 } }
  await $.session.measure({ ...state.usage, changed: ['cost'] })
  expect(await row(ui)).toContain('$1.50')

  await state.clock.advance(60_000)
  expect(await row(ui)).toContain('2h04m')
  expect(state.files[REPORT]).toEqual({ shown: true, at: NOW + 60_000, usage: state.usage })
})

test('follows CLAUDE_CONFIG_DIR', async ($, on) => {
  const { draw, files } = session($, on, { env: { CLAUDE_CONFIG_DIR: '/elsewhere' } })
  await draw()

  expect(Object.keys(files)).toEqual(['/elsewhere/cache/triflux/claude-band/s1'])
})

test('draws in a read-only home', async ($, on) => {
  expect(await row(await session($, on, { writable: false }).draw())).toBe(ROW)
})
