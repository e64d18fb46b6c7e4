//! What a `for` loop counts over.

/// The values of a `for` loop's variable.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Counter {
    next: i64,
    step: i64,
    remaining: u64,
}

impl Counter {
    /// With no step, counts up or down by one. A step that leads away from `to` gives no values.
    #[inline]
    pub fn new(from: i64, to: i64, step: Option<i64>) -> Result<Self, String> {
        let step = step.unwrap_or(if from <= to { 1 } else { -1 });
        if step == 0 {
            return Err("the step of the loop is zero".into());
        }
        let away = from != to && (from < to) != (step > 0);
        let remaining = if away { 0 } else { (from.abs_diff(to) / step.unsigned_abs()).saturating_add(1) };
        Ok(Self { next: from, step, remaining })
    }

    pub fn step(&self) -> i64 {
        self.step
    }

    pub fn remaining(&self) -> u64 {
        self.remaining
    }

    /// Splits off the next `count` values, or as many as remain.
    pub fn split_off(&mut self, count: u64) -> Self {
        let head = Self { remaining: count.min(self.remaining), ..*self };
        self.next = self.next.wrapping_add(self.step.wrapping_mul(head.remaining as i64));
        self.remaining -= head.remaining;
        head
    }
}

impl Iterator for Counter {
    type Item = i64;

    #[inline]
    fn next(&mut self) -> Option<i64> {
        self.remaining = self.remaining.checked_sub(1)?;
        let value = self.next;
        self.next = value.wrapping_add(self.step);
        Some(value)
    }
}
