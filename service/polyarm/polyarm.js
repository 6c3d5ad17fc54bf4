// Polyarm's client. 'make client' builds this file from clients/typescript.
class b extends Error{name="PolyarmError"}class w extends b{constructor(t,e,i){super(`${i} (${t} ${e})`);this.
status=t;this.code=e;this.detail=i}status;code;detail;name="ApiError"}class P extends b{name="UnreachableError"}
const N=20,D=1e3,R=429,C=[R,502,503,504],I=/^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/,S=/^\s*(undefined|null|None|nil|NaN|\[object Object\])?\s*$/;
class q{#e;#t;#r;#i;#o;constructor(n,{apiKey:t,publicKey:e,selectTimeout:i=1e3,timeout:o=1e4}={}){const s=L(n);
if(!/^https?:\/\/[^/@]+\/[^?#]*$/.test(s))throw new b("the service's URL must look like http://127.0.0.1:8000,\
 with no password or query");if(t&&!/^\s*[ -~]+\s*$/.test(t))throw new b("the API key must be one line of ASCI\
I text");this.#e=s.replace(/\/+$/,""),this.#t=e?`?public_key=${encodeURIComponent(e)}`:"",this.#r=t?{authorization:`\
Bearer ${t.trim()}`,"content-type":"application/json"}:{},this.#i=i,this.#o=o}async select(n,{fallback:t,noArmOk:e,
...i}={}){try{return $(i,await this.#s(n,"select",i,"arm"))}catch(o){return x(_(n,{fallback:t,noArmOk:e},o))}}async rank(n,t,{
fallback:e,noArmOk:i,...o}={}){try{return(await this.#s(n,"rank",{...o,count:t},"decisions")).decisions.map(l=>$(
o,l))}catch(s){return _(n,{fallback:e,noArmOk:i},s).slice(0,t).map((f,d)=>({...x(f),position:d+1}))}}async reward(n,t,e){
const{arm:i,payload:o,probability:s,repeated:l,position:f,timeout:d,missingOk:c,...a}=e;if(a.decision_id===null&&
a.key===void 0)return null;const g={...a,arm:a.decision_id?void 0:i,reward:t},y=(a.decision_id??a.event??null)!==
null,u={body:g,repeatable:y,timeout:d,keepalive:!0};return this.#n(`${E(n)}/reward`,"duplicate",u).catch(p=>{if(c&&
p.code==="decision_not_found")return null;throw p})}async alias(n,t,{timeout:e}={}){const i={body:{key:n,as:t},
repeatable:!0,timeout:e};return(await this.#n("/alias","decisions",i)).decisions}#s(n,t,e,i){const{timeout:o=this.#i,
...s}=e;s.key??=`request-${T()}${T()}`;const l=!S.test(String(s.key));return this.#n(`${E(n)}/${t}`,i,{body:s,
repeatable:l,timeout:o})}async#n(n,t,e){const{repeatable:i,timeout:o=this.#o,keepalive:s=!1}=e,l=this.#e+n+this.#t,
f={method:"POST",headers:this.#r,body:JSON.stringify(e.body),keepalive:s},d=performance.now()+o;let c=`no answ\
er within ${o} ms`,a=!1;for(let y=N;;y=Math.min(2*y,D)){const u=await U(l,f,d-performance.now());if("status"in
u){const{status:m,reply:h}=u;if(m===200&&t in h)return h;const{code:A="unexpected_reply",detail:O="the reply i\
s not one of Polyarm's"}=h,k=new w(m,A,O);if(!C.includes(m))throw k;c=k.message,a||=m!==R}else c=u.failure??c,
a||=!I.test(u.failure??"");const p=y*(1+Math.random())/2;if(a&&!i||!(performance.now()+p<d))break;await new Promise(
m=>setTimeout(m,p))}const g=a?"; the request may have been applied":"";throw new P(`cannot reach the service a\
t ${this.#e}: ${c}${g}`)}}async function U(r,n,t){const e=new AbortController,i=setTimeout(()=>e.abort(),Math.
min(t,2**31-1));try{const o=await fetch(r,{...n,signal:e.signal});return{status:o.status,reply:v(await o.text())}}catch(o){
const{message:s,cause:l}=o;return{failure:e.signal.aborted?null:l?.code??s}}finally{clearTimeout(i)}}function L(r){
try{return new URL(r,r.startsWith("/")?location.href:void 0).href}catch{return""}}function v(r){try{return Object(
JSON.parse(r))}catch{return{}}}function E(r){if(!/^[A-Za-z0-9][\w.-]*$/.test(r))throw new w(404,"experiment_no\
t_found",`"${r}" is not an experiment's id`);return`/experiments/${r}`}function T(){return Math.random().toString(
36).slice(2)}function $(r,n){return(r.key??null)===null?{...n,repeated:!1}:n}function _(r,{fallback:n,noArmOk:t},e){
const i=t&&e instanceof w&&e.code==="no_eligible_arm";if(n===void 0||!(i||e instanceof P))throw e;return console.
warn(`Polyarm: "${r}" falls back to "${n}": ${e.message}`),n}function x(r){return{decision_id:null,arm:r,payload:null,
probability:null,repeated:!1}}export{w as ApiError,q as Client,b as PolyarmError,P as UnreachableError};
