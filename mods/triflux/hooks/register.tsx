// Draws the band above the prompt, and tells the HUD whether it is on screen.

import type { EngineInterface, Register, SessionUsage } from 'claude-code'

import { figures, LEAD, SEPARATOR } from './figures.ts'

// The HUD believes a report for 60 s. Only a draw renews one, so a band that has gone cannot hide the HUD's row.
const REDRAW_MS = 20_000

export const register: Register = on => {
  // Draws overlap, and an earlier one that reported last would hide the HUD's row along with the band.
  let lastReport: Promise<unknown> = Promise.resolve()
  function inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = lastReport.then(work)
    lastReport = result.catch(() => {})
    return result
  }

  on('session.start', ($, e, next) => {
    if (e.isInteractive) $.clock.every(REDRAW_MS, () => $.ui.invalidate('ui.render'))
    return next(e)
  })

  on('session.measure', ($, e, next) => {
    $.ui.invalidate('ui.render')
    return next(e)
  })

  on('session.end', async ($, e, next) => {
    if (e.reason === 'unload') await inTurn(async () => report($, false, await $.session.usage()))
    return next(e)
  })

  on('ui.render', { component: 'AbovePrompt' }, async ($, e, next) => {
    const row = await inTurn(async () => {
      const usage = await $.session.usage()
      const fitting = e.props.hasSurvey ? [] : figures(usage, await $.clock.now(), e.props.bodyColumns)
      // The HUD is in the terminal, so a band on another surface says nothing about it.
      if (e.surface === 'terminal') await report($, fitting.length > 0 && !e.props.isCollapsed, usage)
      return fitting
    })
    if (row.length === 0) return next(e)

    const { Text } = $.ui.resolve(e)
    return (
      <Text wrap="truncate">
        <Text bold>{LEAD}</Text>
        {row.map(({ label, value, color, resetsIn }, index) => (
          <Text>
            {index > 0 && <Text dimColor>{SEPARATOR}</Text>}
            {label && `${label} `}
            <Text color={color}>{value}</Text>
            {resetsIn && <Text dimColor> {resetsIn}</Text>}
          </Text>
        ))}
      </Text>
    )
  })
}

async function report($: EngineInterface, shown: boolean, usage: SessionUsage): Promise<void> {
  const configured = await $.env.get('CLAUDE_CONFIG_DIR')
  const claude = configured?.startsWith('/') ? configured : `${await $.env.get('HOME')}/.claude`
  const path = `${claude}/cache/triflux/claude-band/${await $.session.id()}`
  // In a read-only home the band is still drawn, and the HUD keeps its row.
  await $.fs.write(path, JSON.stringify({ shown, at: await $.clock.now(), usage })).catch(() => {})
}
