//! Poisson values, drawn as SystemDS draws them: by a product of uniform values for a small mean, and by Devroye's
//! rejection method (1981) for a large one.

use std::f64::consts::{LN_2, PI, TAU};

use super::generators::{Well, normal_pair};

const LARGE_MEAN: f64 = 40.0;

pub struct Poisson {
    well: Well,
    spare_normal: Option<f64>,
    /// The part of the mean that is drawn by a product, and `exp` of its negative.
    small: (f64, f64),
    /// The rest: a whole number, and the envelope for it.
    large: Option<Envelope>,
}

#[derive(Clone, Copy)]
struct Envelope {
    mean: f64,
    /// Where the normal body gives way to an exponential tail.
    width: f64,
    body_share: f64,
    tail_share: f64,
}

impl Poisson {
    pub fn new(mean: f64, seed: i64) -> Self {
        let large = (mean >= LARGE_MEAN).then(|| Envelope::new(mean.floor()));
        let small = mean - large.map_or(0.0, |large| large.mean);
        Self { well: Well::new(seed), spare_normal: None, small: (small, (-small).exp()), large }
    }

    pub fn draw(&mut self) -> f64 {
        let ((mean, floor), mut count, mut product) = (self.small, 0.0, 1.0);
        while count < 1000.0 * mean {
            product *= self.well.double();
            if product < floor {
                break;
            }
            count += 1.0;
        }
        count + self.large.map_or(0.0, |large| large.mean + self.deviation(large))
    }

    fn deviation(&mut self, Envelope { mean, width, body_share, tail_share }: Envelope) -> f64 {
        let spread = 2.0 * mean + width;
        loop {
            let choice = self.well.double();
            // A candidate, and the logarithm of a height under the envelope there.
            let (x, height) = if choice <= body_share {
                let normal = self.normal();
                let x = normal * (mean + width / 2.0).sqrt() - 0.5;
                if x > width || x < -mean {
                    continue;
                }
                (x, -self.exponential() - normal * normal / 2.0 + 1.0 / (8.0 * mean))
            } else if choice > body_share + tail_share {
                return 0.0;
            } else {
                let x = width + spread / width * self.exponential();
                (x, -self.exponential() - width * (x + 1.0) / spread)
            };
            let y = if x < 0.0 { x.floor() } else { x.ceil() };
            let t = y * (y + 1.0) / (2.0 * mean);
            let upper = t * ((2.0 * y + 1.0) / (6.0 * mean) - 1.0);
            let lower = upper - t * t / (3.0 * (mean + f64::from(x < 0.0) * (y + 1.0)));
            let exact = || y * mean.ln() - ln_factorial(y + mean) + ln_factorial(mean);
            if (x >= 0.0 && height < -t) || height < lower || (height <= upper && height < exact()) {
                return y;
            }
        }
    }

    fn normal(&mut self) -> f64 {
        self.spare_normal.take().unwrap_or_else(|| {
            let for_angle = self.well.double();
            let [first, second] = normal_pair(self.well.double(), for_angle);
            self.spare_normal = Some(second);
            first
        })
    }

    /// Ahrens and Dieter's algorithm SA (1972).
    fn exponential(&mut self) -> f64 {
        let (mut whole, mut u) = (0.0, self.well.double().max(f64::MIN_POSITIVE));
        while u < 0.5 {
            (whole, u) = (whole + LN_2, 2.0 * u);
        }
        u += u - 1.0;
        if u <= LN_2 {
            return whole + u;
        }
        let (mut least, mut term, mut series) = (self.well.double(), LN_2, LN_2);
        for order in 2..20 {
            least = least.min(self.well.double());
            term *= LN_2 / f64::from(order);
            series += term;
            if u <= series {
                break;
            }
        }
        whole + least * LN_2
    }
}

impl Envelope {
    fn new(mean: f64) -> Self {
        let width = (mean * (32.0 * mean / PI + 1.0).ln()).sqrt();
        let spread = 2.0 * mean + width;
        let body = (PI * spread).sqrt() * (1.0 / (8.0 * mean)).exp();
        let tail = spread / width * (-width * (1.0 + width) / spread).exp();
        Self { mean, width, body_share: body / (body + tail + 1.0), tail_share: tail / (body + tail + 1.0) }
    }
}

fn ln_factorial(n: f64) -> f64 {
    if n < 20.0 {
        return (2..=n as u32).map(f64::from).product::<f64>().ln();
    }
    n * n.ln() - n + (TAU * n).ln() / 2.0 + 1.0 / (12.0 * n) - 1.0 / (360.0 * n.powi(3)) + 1.0 / (1260.0 * n.powi(5))
}
