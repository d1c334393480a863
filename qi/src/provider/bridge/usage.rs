//! One reply's token counts, from whatever the agent tells.

use serde_json::Value;

use crate::message::Usage;
use crate::provider::count;

/// What is known of a reply besides the counts at the end of a turn.
#[derive(Clone, Copy, Default)]
pub struct Estimates {
    /// How full the agent said that its window is.
    pub used: Option<u64>,
    /// The reply's own size, by its characters.
    pub estimated_output: u64,
    /// Whether the turn took more than one request to the model.
    pub had_rounds: bool,
}

/// qi takes a reply's usage for the size of the context, so a sum over a turn must not pass for it.
/// With no counts at all the engine goes by its own estimate.
pub fn of_reply(reported: &Value, estimates: Estimates) -> Usage {
    let measured = measured(reported);
    match estimates.used {
        Some(used) if measured.input == 0 || measured.input > used => {
            let output = estimates.estimated_output.min(used / 2);
            Usage { input: used - output, output, ..Usage::default() }
        }
        None if estimates.had_rounds => Usage::default(),
        _ => measured,
    }
}

/// Agents differ on whether input includes the cache and output the reasoning. The total tells.
fn measured(reported: &Value) -> Usage {
    let keys = [
        "inputTokens",
        "outputTokens",
        "thoughtTokens",
        "cachedReadTokens",
        "cachedWriteTokens",
        "totalTokens",
    ];
    let [fresh, output, thought, cache_read, cache_write, total] =
        keys.map(|key| count(&reported[key]).unwrap_or(0).min(u32::MAX.into()));
    let cached = cache_read + cache_write;
    let input = if total > 0 && total < fresh + cached + output {
        fresh.max(cached)
    } else {
        fresh + cached
    };
    let output = output.max(thought).max(total.saturating_sub(input).min(output + thought));
    Usage { input, output, cache_read, cache_write, ..Usage::default() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn measured_counts_come_first_then_the_fill_and_never_a_sum() {
        let plain = json!({"inputTokens": 900, "outputTokens": 40});
        let cases = [
            (
                json!({"inputTokens": 99.2, "outputTokens": 3.1, "thoughtTokens": 7}),
                None,
                false,
                (100, 7),
            ),
            (
                json!({
                    "inputTokens": 10,
                    "cachedReadTokens": 90,
                    "outputTokens": 5,
                    "thoughtTokens": 2,
                    "totalTokens": 107,
                }),
                None,
                false,
                (100, 7),
            ),
            (
                json!({
                    "inputTokens": 100,
                    "cachedReadTokens": 90,
                    "outputTokens": 5,
                    "totalTokens": 105,
                }),
                None,
                false,
                (100, 5),
            ),
            (plain.clone(), Some(940), true, (900, 40)),
            (plain.clone(), Some(500), true, (490, 10)),
            (plain, None, true, (0, 0)),
            (Value::Null, Some(500), false, (490, 10)),
        ];
        for (reported, used, had_rounds, expected) in cases {
            let usage = of_reply(&reported, Estimates { used, had_rounds, estimated_output: 10 });
            assert_eq!((usage.input, usage.output), expected, "{reported} {used:?}");
        }
    }
}
