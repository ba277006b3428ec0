//! The trials of `lookout doctor`. They run in the service, because its environment is the one that counts.

use std::{collections::BTreeMap, path::Path, time::Duration};

use lookout_check::on_thread;
use lookout_core::{Caller, JudgePrompt};
use lookout_evidence::judge::Judge;
use lookout_protocol::{Error, Result, diagnosis::Diagnosis};

use crate::{Config, effects::cancellable, state::Service};

const PROGRAM_ANSWERS_WITHIN: Duration = Duration::from_secs(10);
/// Less than a client waits for the service.
const JUDGE_ANSWERS_WITHIN: Duration = Duration::from_secs(60);
const JUDGE_TRIAL: &str =
    "This is a connection test. Answer with exactly this: {\"verdict\":\"continue\",\"reason\":\"test\"}";

impl Service {
    pub(crate) async fn diagnose(&self, caller: &Caller) -> Result<Diagnosis> {
        let (config, path) = (self.config(), self.home.config.clone());
        let in_file = on_thread(move || Config::load(&path)).await.map_err(Error::cannot("read the config"))?;
        // A question costs the person's money, and counts towards no budget.
        let judge = if *caller == Caller::Person { config.judge.as_ref() } else { None };
        let mut diagnosis = diagnose(&config, judge).await;
        diagnosis.config_is_current = in_file.is_ok_and(|in_file| in_file.settings == config.settings);
        if let Some((command, why)) = self.notify_failure.borrow().clone()
            && config.notify == Some(command)
        {
            diagnosis.notify = Some(Err(format!("its latest run failed: {why}")));
        }
        Ok(diagnosis)
    }
}

/// Runs the trials in this process.
pub async fn diagnose(config: &Config, judge: Option<&Judge>) -> Diagnosis {
    let mut versions = BTreeMap::new();
    for (name, host) in &config.hosts {
        let version = match host.program().map(|program| program.path) {
            Some(Ok(path)) => version_of(&path).await,
            Some(Err(why)) => Err(why),
            None => continue,
        };
        versions.insert(name.clone(), version);
    }
    let mut diagnosis = Diagnosis {
        config_is_current: true,
        sandbox: lookout_check::workspace_sandbox_available(),
        judge: None,
        notify: None,
        versions,
    };
    if let Some(command) = config.notify.clone() {
        // Running it would send the person a false notice.
        let looked = on_thread(move || lookout_check::can_be_fed(&command)).await;
        diagnosis.notify = Some(looked.map_err(|error| error.to_string()).flatten());
    }
    if let Some(judge) = judge {
        diagnosis.judge = Some(try_judge(judge).await);
    }
    diagnosis
}

async fn version_of(program: &Path) -> Result<String, String> {
    let program = shlex::try_quote(&program.to_string_lossy()).map_err(|error| error.to_string())?.into_owned();
    let command = format!("{program} --version");
    cancellable(move |cancel| lookout_check::feed(&command, Vec::new(), PROGRAM_ANSWERS_WITHIN, cancel)).await?
}

async fn try_judge(judge: &Judge) -> Result<(), String> {
    let judge = Judge { timeout: judge.timeout.min(JUDGE_ANSWERS_WITHIN), ..judge.clone() };
    let answer = judge.ask(&JudgePrompt { instructions: JUDGE_TRIAL, case: "{}".into() }).await;
    if answer.text.map_err(|fault| fault.to_string())?.to_lowercase().contains("verdict") {
        Ok(())
    } else {
        Err("its answer to a trial question had no verdict".into())
    }
}
