//! Finds a call's price in a catalogue, whoever served it and however the model is spelt.

use genai_prices::Calculator;
use tracelake_model::{Price, Time};

use super::probe::Probe;
use super::rates::Schedule;

const SERVICE_TIERS: [&str; 5] = ["flex", "priority", "fast", "ultrafast", "batch"];
/// Models that run on the user's own machines cost nothing like their hosted namesakes.
const SELF_HOSTED: &[&str] = &["ollama", "ollama_chat", "vllm", "hosted_vllm", "lmstudio", "lm_studio", "llamacpp"];
/// The starts of the names of models that nobody can run for themselves.
const CLOSED_MODELS: &[&str] =
    &["gpt-", "chatgpt", "codex", "o1", "o3", "o4", "text-embedding", "claude", "gemini", "grok"];

/// All that a price depends on, apart from the usage.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Question<Text> {
    pub(super) provider: Option<Text>,
    pub(super) model: Text,
    pub(super) service_tier: Option<Text>,
    pub(super) host: Option<Text>,
    pub(super) time: Time,
}

pub(super) fn find(calculator: &Calculator, question: Question<&str>) -> Option<Schedule> {
    let Question { provider, model, service_tier, host, time } = question;
    let provider = provider.map(str::to_lowercase);
    let (prefix, unprefixed) = model.split_once('/').map_or((None, model), |(prefix, rest)| (Some(prefix), rest));
    let last = model.rsplit('/').next().unwrap_or(model);
    let seller = host.and_then(|host| seller_at(calculator, host));
    if seller.is_none() && provider.as_deref().into_iter().chain(prefix).any(|name| SELF_HOSTED.contains(&name)) {
        return None;
    }
    // These two clients name their own makers wherever they are pointed. At an unknown host, a closed model can only be
    // reached through a proxy, while an open one may run there at any price.
    let names_only_the_client =
        provider.as_deref().is_none_or(|provider| provider.starts_with("openai") || provider.starts_with("anthropic"));
    if host.is_some() && seller.is_none() && names_only_the_client && !is_closed(last) {
        return None;
    }
    let provider = seller.or(provider.as_deref().map(catalogue_id));
    let on_vertex = last.replace('@', "-");
    let is_bedrock_id = last.contains("anthropic.claude") || last.ends_with(":0");
    let may_be_anothers = seller.is_none() || is_closed(last);
    let spellings = [
        is_bedrock_id.then_some((Some("aws"), last)),
        last.contains('@').then_some((Some("google"), on_vertex.as_str())),
        provider.map(|provider| (Some(provider), model)),
        prefix.filter(|_| seller.is_none()).map(|prefix| (Some(catalogue_id(prefix)), unprefixed)),
        provider.map(|provider| (Some(provider), last)),
        may_be_anothers.then_some((None, model)),
        may_be_anothers.then_some((None, last)),
        // The catalogue does not know these models' maker by their names.
        (may_be_anothers && last.starts_with("text-embedding-")).then_some((Some("openai"), last)),
    ];
    let probe = |(provider, model)| Probe { calculator, provider, model, service_tier: None, time };
    let standard = spellings.into_iter().flatten().map(probe).find(|probe| probe.price(&[]).is_some())?;
    let schedule = standard.schedule()?;
    let Some(tier) =
        service_tier.and_then(|tier| SERVICE_TIERS.into_iter().find(|known| known.eq_ignore_ascii_case(tier)))
    else {
        return Some(schedule);
    };
    // The catalogue has no tiers for Azure. Where Azure has OpenAI's standard rates, it is given OpenAI's tiers.
    let at_openai = Probe { provider: Some("openai"), ..standard };
    let follows_openai =
        standard.provider == Some("azure") && at_openai.schedule().is_some_and(|own| own.tiers == schedule.tiers);
    let tiered = if follows_openai { at_openai } else { standard };
    Some(tiered.variant(tier, &schedule).unwrap_or(schedule))
}

fn is_closed(model: &str) -> bool {
    let model = model.to_lowercase();
    !model.starts_with("gpt-oss") && CLOSED_MODELS.iter().any(|start| model.starts_with(start))
}

/// The catalogue's provider that answers at a host.
fn seller_at<'a>(calculator: &'a Calculator, host: &str) -> Option<&'a str> {
    let url = format!("https://{}/", host.trim_start_matches("https://").to_lowercase());
    Some(calculator.find_provider(None, Some(&url)).ok()??.id())
}

/// The catalogue finds most providers by a part of their name, and would take these for another or for none.
fn catalogue_id(provider: &str) -> &str {
    match provider.split(['.', '_', '-']).next().unwrap_or(provider) {
        "azure" | "az" => "azure",
        "vertex" | "vertexai" | "google" | "gcp" => "google",
        "x" | "xai" => "x-ai",
        known @ ("groq" | "deepseek" | "openrouter" | "fireworks" | "perplexity") => known,
        "together" | "togetherai" => "together",
        _ => provider,
    }
}

pub(super) fn list(calculator: &Calculator, time: Time) -> Vec<Price> {
    let mut prices = Vec::new();
    for provider in calculator.providers() {
        for model in provider.models() {
            let probe =
                Probe { calculator, provider: Some(provider.id()), model: model.id(), service_tier: None, time };
            let spellings = [model.id(), model.id().trim_start_matches("regional.")];
            let mut probes = spellings.into_iter().map(|model| Probe { model, ..probe });
            let is_this_model = |probe: &Probe<'_>| probe.price(&[]).is_some_and(|price| price.model_id == model.id());
            let Some((probe, standard)) = probes.find(is_this_model).and_then(|probe| Some((probe, probe.schedule()?)))
            else {
                continue;
            };
            let described = Price {
                source: "catalogue".into(),
                provider: Some(provider.id().into()),
                model: Some(model.id().into()),
                ..Price::default()
            };
            prices.extend(standard.rows(described.clone()));
            for tier in SERVICE_TIERS {
                let rows =
                    |variant: Schedule| variant.rows(Price { service_tier: Some(tier.into()), ..described.clone() });
                prices.extend(probe.variant(tier, &standard).into_iter().flat_map(rows));
            }
        }
    }
    prices
}
